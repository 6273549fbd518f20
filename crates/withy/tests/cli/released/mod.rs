//! What programs and stored homes may count on in every later release.

mod homes;
mod interfaces;
mod upgrade;
