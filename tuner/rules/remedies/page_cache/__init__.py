"""The remedy `page-cache`: a short-lived cache of anonymous pages."""
