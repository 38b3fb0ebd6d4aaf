use std::sync::Arc;

use super::{Block, Builder, Optional};
use crate::step::Error;

type Case<I, O> = Box<dyn FnOnce(&Builder<I>, Choose<I>) -> Optional<O>>;
type Test<I> = Box<dyn Fn(&I) -> bool + Send + Sync>;
/// Gives the number of the case that an input fits.
type Choose<I> = Arc<dyn Fn(&I) -> Result<usize, Error> + Send + Sync>;

/// The cases of a [choice](Block::choice).
pub struct Cases<I, O> {
    cases: Vec<Case<I, O>>,
    tests: Vec<Test<I>>,
    refusal: String,
}

opaque_debug!(Cases<I, O>);

impl<I: Send + Sync + 'static, O: Clone + Send + Sync + 'static> Block<I, O> {
    /// A choice between blocks with one output type, so that an implementation can be swapped without touching its
    /// consumers.
    ///
    /// The first case whose function gives an input is on, and the others are off. After a swap, consumers are
    /// rewritten before the old case is removed. If no case applies, the block fails and nothing is removed.
    ///
    /// Cases add nothing to the path, so their nodes need distinct names: see [`under`](Self::under).
    ///
    /// ```
    /// use kelson::block::Block;
    ///
    /// fn address(host: &'static str) -> Block<u16, String> {
    ///     Block::new(|b| b.output((), move |scope, ()| Ok(format!("{host}:{}", scope.input()))))
    /// }
    ///
    /// let either: Block<u16, String> = Block::choice(|cases| {
    ///     cases.case(address("secure"), |port| (*port == 443).then_some(*port));
    ///     cases.case(address("plain"), |port| Some(*port));
    /// });
    /// ```
    #[track_caller]
    pub fn choice(list: impl FnOnce(&mut Cases<I, O>)) -> Self {
        let mut listed = Cases {
            cases: Vec::new(),
            tests: Vec::new(),
            refusal: "the input fits none of the cases".into(),
        };
        list(&mut listed);
        let Cases { cases, tests, refusal } = listed;
        // An input that fits no case fails them all, where switching them all off would remove what they made.
        let choose: Choose<I> = Arc::new(move |input| {
            tests
                .iter()
                .position(|fits| fits(input))
                .ok_or_else(|| Error::terminal(&refusal).with_reason("NoCase"))
        });
        Self::new(|builder| {
            let outputs: Vec<_> = cases.into_iter().map(|add| add(builder, choose.clone())).collect();
            builder.output(outputs, |_, outputs| {
                outputs.into_iter().flatten().next().ok_or_else(|| Error::terminal("no case gives an output"))
            })
        })
    }
}

impl<I: Send + Sync + 'static, O: Clone + Send + Sync + 'static> Cases<I, O> {
    /// Adds a case, which is taken if `input` gives something and no earlier case was.
    pub fn case<J: Send + Sync + 'static>(
        &mut self,
        block: Block<J, O>,
        input: impl Fn(&I) -> Option<J> + Send + Sync + 'static,
    ) {
        let (number, input) = (self.cases.len(), Arc::new(input));
        let test = input.clone();
        self.tests.push(Box::new(move |given| test(given).is_some()));
        self.cases.push(Box::new(move |builder, choose| {
            let case = builder.nest(None, "case", block, (), move |scope, ()| {
                Ok(if choose(scope.input())? == number { input(scope.input()) } else { None })
            });
            case.optional()
        }));
    }

    /// Words the error for an input that fits no case.
    pub fn refusal(&mut self, message: &str) {
        self.refusal = message.into();
    }
}
