"""From a user's options to the checked inputs of a marker test."""
