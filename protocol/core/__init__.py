"""What every protocol is written with: parties, messages, machines and sessions."""
