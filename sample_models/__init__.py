"""Small models that each show one thing, and what builds them."""
