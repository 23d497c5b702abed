//! The watermark by example.
