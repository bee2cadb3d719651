# No logging: results go to out_dir alone.
{}
