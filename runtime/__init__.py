"""Device, threads, precision, optimisers and the Learner."""
