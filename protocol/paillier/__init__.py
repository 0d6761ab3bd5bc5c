"""The paper's subprotocols, under Paillier and DGK."""
