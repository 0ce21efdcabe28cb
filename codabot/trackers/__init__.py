"""Two-way sync with Jira and Linear."""
