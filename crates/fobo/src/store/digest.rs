//! Salted digests, which show that a text has changed without revealing it.

use sha2::{Digest, Sha256};

const PREFIX: &str = "sha256:";

/// `sha256:<salt>:<hash>`, in hexadecimal.
pub fn compute_digest(text: &str, salt: u64) -> String {
    let hash = Sha256::new().chain_update(salt.to_be_bytes()).chain_update(text).finalize();
    let hash: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{PREFIX}{salt:016x}:{hash}")
}

/// Whether a stored tag is `text` or a digest of it.
pub fn matches_tag(stored: &str, text: &str) -> bool {
    let salt = stored.strip_prefix(PREFIX).and_then(|rest| rest.split(':').next());
    let salt = salt.and_then(|salt| u64::from_str_radix(salt, 16).ok());
    stored == text || salt.is_some_and(|salt| compute_digest(text, salt) == stored)
}
