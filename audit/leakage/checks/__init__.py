"""The checks of the leakage audit. Each takes what a party saw, and gives back evidence."""
