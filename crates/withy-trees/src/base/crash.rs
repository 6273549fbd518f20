//! Named points between the durable steps of an operation, at which tests kill the process.

#[cfg(feature = "crash-points")]
static HOOK: std::sync::OnceLock<Hook> = std::sync::OnceLock::new();

#[cfg(feature = "crash-points")]
type Hook = Box<dyn Fn(&str) + Send + Sync>;

/// Registers `hook`, which is called with the name of each point that this process passes.
#[cfg(feature = "crash-points")]
#[doc(hidden)]
pub fn on_point(hook: impl Fn(&str) + Send + Sync + 'static) {
    let _ = HOOK.set(Box::new(hook));
}

/// Marks a crash point. Does nothing without the `crash-points` feature.
#[doc(hidden)]
#[cfg_attr(not(feature = "crash-points"), expect(unused_variables))]
pub fn point(name: &str) {
    #[cfg(feature = "crash-points")]
    if let Some(hook) = HOOK.get() {
        hook(name);
    }
}
