"""Secret sharing, as small parts for protocols of your own."""
