"""Every table, column, setting and reject reason, declared once."""
