"""The ProviderActor: model calls and compaction summaries."""
