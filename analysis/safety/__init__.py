"""What a repair owes, and the one gate that may call it safe."""
