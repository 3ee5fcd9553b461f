"""OpenVPN, with its options, configuration and certificates."""
