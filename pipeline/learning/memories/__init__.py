"""The memories of `hdc.memory`, fed by the stream and by the journal."""
