//! The latest answer to a question that is asked in the background, so that no view waits for it.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// An answer that is older than this, from before the page was last looked at, is not shown.
const SHELF_LIFE: Duration = Duration::from_secs(90);

pub struct Polled<T>(Rc<RefCell<State<T>>>);

struct State<T> {
    answer: Option<(Instant, Result<Rc<T>, String>)>,
    is_asking: bool,
}

impl<T> Default for Polled<T> {
    fn default() -> Self {
        Self(Rc::new(RefCell::new(State {
            answer: None,
            is_asking: false,
        })))
    }
}

impl<T: 'static> Polled<T> {
    /// Asks, unless it is asking already or the answer is younger than `period`. `then` follows the answer.
    pub fn renew(
        &self,
        period: Duration,
        question: impl Future<Output = anyhow::Result<T>> + 'static,
        then: impl FnOnce() + 'static,
    ) {
        let mut state = self.0.borrow_mut();
        if state.is_asking
            || state
                .answer
                .as_ref()
                .is_some_and(|(at, _)| at.elapsed() < period)
        {
            return;
        }
        state.answer.take_if(|(at, _)| at.elapsed() > SHELF_LIFE);
        state.is_asking = true;
        let shared = Rc::clone(&self.0);
        tokio::task::spawn_local(async move {
            let answer = question
                .await
                .map(Rc::new)
                .map_err(|error| format!("{error:#}"));
            shared.replace(State {
                answer: Some((Instant::now(), answer)),
                is_asking: false,
            });
            then();
        });
    }

    pub fn answer(&self) -> Option<Result<Rc<T>, String>> {
        Some(self.0.borrow().answer.as_ref()?.1.clone())
    }

    pub fn value(&self) -> Option<Rc<T>> {
        self.answer()?.ok()
    }
}
