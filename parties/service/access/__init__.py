"""How a client finds and recognises the server, and how the server recognises a client."""
