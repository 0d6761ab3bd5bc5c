"""Tools that examine a protocol's runs: transcripts, replay, and the audits for leaks and for cheating."""
