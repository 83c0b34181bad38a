"""What a paper reports: standard errors, criteria, held-out loss, and several fits side by side."""
