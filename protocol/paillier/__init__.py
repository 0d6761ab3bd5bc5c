"""The subprotocols of Aina et al., under Paillier and DGK, and the engines that run a plan with them.

Throughout, [x] is a Paillier ciphertext of x, and ⟨x⟩ is a DGK ciphertext. The client has both private keys.
"""
