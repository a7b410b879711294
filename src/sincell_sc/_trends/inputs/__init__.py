"""From a user's options to the checked arrays that trends are fitted to."""
