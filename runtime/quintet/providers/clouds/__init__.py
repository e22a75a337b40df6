"""Models on Bedrock, Vertex and Azure, whose address and credentials come from the cloud's own settings."""
