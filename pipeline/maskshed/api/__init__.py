"""What `import maskshed` offers. The commands are thin wrappers over it."""
