"""Methods side by side. Like a program of a user, it is built on the verbs."""
