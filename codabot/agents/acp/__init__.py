"""Every agent that speaks the Agent Client Protocol (ACP), through one adapter."""
