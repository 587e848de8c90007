//! A view that several threads use.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::View;

/// A view, shared by the thread that answers readers and the threads that change it.
pub struct SharedView<O>(Arc<Mutex<View<O>>>);

impl<O> SharedView<O> {
    /// Wraps a view.
    pub fn new(view: View<O>) -> Self {
        Self(Arc::new(Mutex::new(view)))
    }

    /// Waits until no other thread uses the view.
    pub fn lock(&self) -> MutexGuard<'_, View<O>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<O> Clone for SharedView<O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
