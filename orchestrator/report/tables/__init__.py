"""Tables: what they hold, and how each format writes them."""
