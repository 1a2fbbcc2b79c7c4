"""Sites on which selectors are learned from one page and scored on the others."""
