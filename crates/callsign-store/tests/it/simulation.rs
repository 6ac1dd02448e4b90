//! Crashes random runs at each of their ledger writes, and checks against the tools' own record.
//!
//! `CRASH_SEEDS=FROM..TO` chooses the runs. A failure names its seed.

mod crashing;

use std::collections::HashSet;
use std::ops::Range;

use callsign::{Answer, CallId, CallState, Decision, Ledger, Run, RunError, RunState, WaitKind};
use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use self::crashing::{Crashing, Fault};
use crate::support::app::{App, Effect, Effects, Plan, random_plan};
use crate::support::{Place, consent};

/// What lies outside the process, and so outlives it.
struct World {
    rng: StdRng,
    plan: Plan,
    effects: Effects,
    /// The calls for which an approval was sent, and the answers that were acknowledged.
    approved: HashSet<CallId>,
    acknowledged: Vec<(CallId, Decision)>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let plan = random_plan(&mut rng, "");
        Self {
            rng,
            plan,
            effects: Effects::default(),
            approved: HashSet::new(),
            acknowledged: Vec::new(),
        }
    }

    /// One process's life. As a client would, it sends the request again under the same key.
    async fn live(&mut self, ledger: &Ledger) -> Result<Run, RunError> {
        let app = App::with("app", ledger, self.effects.clone());
        let mut run = app.run(&self.plan).idempotency_key("key").await?;
        while let Some(call) = run.waiting().choose(&mut self.rng) {
            let verdict = call.waiting().unwrap().kind() == WaitKind::Approval;
            let answer = if verdict && self.rng.random_ratio(1, 4) {
                Answer::deny()
            } else {
                self.approved.insert(call.id());
                consent(call)
            };
            let answered = match ledger.answer(call, answer).await {
                Err(callsign::ledger::AnswerError::Ledger(error)) => return Err(error.into()),
                answered => answered.unwrap(),
            };
            self.acknowledged.push((call.id(), answered.answers().last().unwrap().decision()));
            run = app.runtime.resume(run.id()).await?;
        }
        Ok(run)
    }

    fn check(&self, run: &Run) -> Result<(), String> {
        let require = |holds: bool, fault: &str, of: &str| {
            holds.then_some(()).ok_or_else(|| format!("{fault}: {of}"))
        };
        let (effects, record) =
            (self.effects.lock(), |id| run.calls().iter().find(|call| call.id() == id));
        require(run.state() == RunState::Completed, "the run is stuck", run.state().as_str())?;
        for Effect { call, tool, label } in effects.iter() {
            let mut same = effects.iter().filter(|other| other.label == *label);
            let once = if tool == "upsert" {
                same.all(|other| other.call == *call)
            } else {
                same.count() == 1
            };
            require(once, "an effect was repeated", label)?;
            let recorded = record(*call)
                .filter(|call| matches!(call.state(), CallState::Completed | CallState::Unknown));
            require(recorded.is_some(), "an effect is not on record", label)?;
            let verdict =
                recorded.and_then(|call| call.verdict()).map(|verdict| verdict.decision());
            let approved = self.approved.contains(call) && verdict == Some(Decision::Approved);
            require(
                approved || !matches!(&**tool, "guarded" | "asks"),
                "an effect had no approval",
                label,
            )?;
        }
        for &(call, decision) in &self.acknowledged {
            let kept = record(call)
                .is_some_and(|call| call.answers().any(|answer| answer.decision() == decision));
            require(kept, "an acknowledged answer was lost", decision.as_str())?;
        }
        for call in run.calls() {
            let had_effect = effects.iter().any(|effect| effect.call == call.id());
            let needs_one =
                call.state() == CallState::Completed && !matches!(call.tool(), "read" | "helper");
            require(
                had_effect || !needs_one,
                "a call completed without running",
                call.raw_arguments(),
            )?;
            let repeatable = matches!(call.tool(), "read" | "upsert" | "helper");
            require(
                call.state() != CallState::Unknown || !repeatable,
                "a safe call was given up",
                call.raw_arguments(),
            )?;
        }
        Ok(())
    }
}

/// Takes a seed's run to its end through a crash at one write, and a second crash soon after. Says
/// whether the run had that many writes.
async fn survive(
    seed: u64,
    place: fn() -> Place,
    write: usize,
    fault: Fault,
) -> Result<bool, String> {
    let (mut world, mut disk) = (World::new(seed), place());
    for (life, last_write) in [write, write % 5, usize::MAX].into_iter().enumerate() {
        let process = Crashing::new(disk.open().await, last_write, fault).await;
        if let Ok(run) = world.live(&Ledger::from_store(process.clone())).await {
            let failed = |failure| format!("seed {seed}, {fault:?} at write {write}: {failure}");
            return world.check(&run).map(|()| life > 0).map_err(failed);
        }
        if fault.loses_what_is_unsynced() {
            disk = place();
            process.copy_survivors(&disk.open().await, &mut world.rng).await;
        }
    }
    Err(format!("seed {seed}, {fault:?} at write {write}: the run fails with no crash"))
}

/// Counts the crashes.
async fn simulate(
    seeds: Range<u64>,
    place: fn() -> Place,
    faults: &[Fault],
) -> Result<usize, String> {
    let mut crashes = 0;
    for seed in seeds {
        for &fault in faults {
            let mut write = 0;
            while survive(seed, place, write, fault).await? {
                (write, crashes) = (write + 1, crashes + 1);
            }
        }
    }
    Ok(crashes)
}

fn seeds(quick: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("CRASH_SEEDS") else { return quick };
    let (from, to) = range.split_once("..").expect("CRASH_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn no_crash_loses_or_repeats_a_call() {
    let faults = [Fault::KilledBefore, Fault::KilledAfter, Fault::PowerCut];
    let crashes = simulate(seeds(0..6), Place::memory, &faults).await.unwrap();
    println!("{crashes} runs were crashed");
    assert!(crashes > 20);
}

#[tokio::test]
async fn nor_does_one_on_sqlite() {
    assert!(simulate(6..7, Place::sqlite, &[Fault::KilledAfter]).await.unwrap() > 10);
}

#[tokio::test(start_paused = true)]
async fn the_checker_notices_a_start_that_was_not_durable() {
    let failure =
        simulate(0..6, Place::memory, &[Fault::PowerCutWithUnsyncedStarts]).await.unwrap_err();
    assert!(failure.starts_with("seed ") && failure.contains("an effect"), "{failure}");
}
