# hydra/launcher=slurm. submitit alone asks for 60 minutes, one core, no GPU and the cluster's default memory.
defaults:
  - submitit_slurm

timeout_min: 480
cpus_per_task: 8
mem_gb: 32
gpus_per_node: 1 # null for a partition without GPUs
setup:
  # Some Slurm releases do not pass the job's core count on to srun.
  - export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
