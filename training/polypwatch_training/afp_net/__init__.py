"""AFP-Net, the anchor-free polyp detector of Wang et al."""
