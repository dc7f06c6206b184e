"""Runs a detector over many recordings, in resumable shards, on local threads or on a cluster."""
