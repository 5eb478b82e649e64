package buffer

// ManifestDir, at the top of a buffer, remembers what was copied between it and central storage. It is the owner's.
const ManifestDir = "manifest"
