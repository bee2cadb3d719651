"""Fitting networks with Lightning. Only `fit` methods import this, so predicting never loads Lightning."""
