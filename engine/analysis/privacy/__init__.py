"""What may be shown of personal data: no id, no single curve and no small group."""
