"""The code behind a method: built in, in a user's files, or in a notebook."""
