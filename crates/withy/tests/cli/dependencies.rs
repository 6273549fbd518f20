//! Edits in a folder of dependencies are work, and the rest of it is a cache.
