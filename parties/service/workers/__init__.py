"""The processes that hold connections and answer queries, and their supervision."""
