"""The limits on connections, queries and memory that hold across workers, and the metrics of them."""
