"""The stages of the cascade, their Triton adapter and the embedded server. No torch."""
