"""General-purpose helpers with no knowledge of robots: files, threads, redaction, caching."""
