"""The set-up that the scripts have in common. Nothing here is run by itself."""
