"""What an embedding consists of, and its file. Opening one does not import PyG."""
