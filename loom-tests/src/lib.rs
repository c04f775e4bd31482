//! What the loom models share. Run them with `make loom`.
