"""`fit`: supervised and generative models on the user's own data."""
