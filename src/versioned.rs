//! Reads stored JSON that carries its format's version, and refuses a newer format before it can be misread.

use serde::Deserialize;
use serde::de::DeserializeOwned;

pub fn decode<T: DeserializeOwned>(stored: &[u8], newest: u32) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    match serde_json::from_slice(stored) {
        Ok(Version { format }) if format > newest => {
            Err(format!("it has format {format}; run the newer terrace that wrote it"))
        }
        _ => serde_json::from_slice(stored).map_err(|error| error.to_string()),
    }
}
