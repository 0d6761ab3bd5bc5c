"""Settings that are chosen by holding out some of the training examples."""
