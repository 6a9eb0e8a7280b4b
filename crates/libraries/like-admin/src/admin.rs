use std::{ops::Deref, sync::Arc};

use like_engine::Engine;
use like_runtime::config::ConfigError;

use crate::{jobs::Jobs, status::Positions};

/// The engine, and the state of the admin operations.
pub struct Admin {
    likes: Arc<Engine>,
    pub jobs: Jobs,
    pub positions: Positions,
}

impl Admin {
    pub fn new(likes: Arc<Engine>) -> Result<Self, ConfigError> {
        Ok(Self {
            jobs: Jobs::new(&likes.instance.config)?,
            positions: Positions::default(),
            likes,
        })
    }
}

impl Deref for Admin {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.likes
    }
}
