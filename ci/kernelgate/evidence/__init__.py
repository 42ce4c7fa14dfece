"""What a stage leaves behind, and how it is stored."""
