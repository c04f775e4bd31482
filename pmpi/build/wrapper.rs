//! The Rust text of one wrapper. It only forwards its arguments: the methods themselves are in src/.

use crate::header::Parameter;

pub struct Wrapper<'a> {
    /// The call, less `MPI_` and any `_c`.
    pub base: &'a str,
    pub name: String,
    pub twin: Option<String>,
    pub parameters: Vec<Parameter>,
}

impl Wrapper<'_> {
    pub fn write(&self, method: &str) -> String {
        let Self { base, name, parameters, .. } = self;
        let (all, reason) = (arguments(parameters), self.reason());
        let (mut first, mut is_ours) = (self.preamble(), "method::may_be_served()");
        let mut relays = String::new();
        let offloaded = "method::offloaded(call, stock)";
        let mut body = match (method, self.twin_call()) {
            ("twin", Some(twin)) => self.unless_status_is_refused(format!("method::twin(call, {twin})")),
            ("send", Some(twin)) => format!("method::send(call, {}, {twin})", self.outgoing()),
            ("receive", Some(twin)) => format!("messages::recv(call, stock, {} {twin})", arguments(&parameters[..5])),
            ("collective" | "neighbours" | "suspect", Some(twin)) => {
                is_ours = "method::is_on_worker_or_watched() || collectives::wants_twins()";
                let takes_twin = match (method, self.handle("MPI_Comm")) {
                    ("neighbours", Some(comm)) => format!("exchanges_by_twin({comm})"),
                    ("suspect", _) => "wants_suspect_twins()".to_owned(),
                    _ => "wants_twins()".to_owned(),
                };
                let ready = self.before_twin();
                first +=
                    &format!("if collectives::{takes_twin} {{ {ready} return method::any_twin(&reason(), {twin}); }}");
                "collectives::offloaded(call, stock)".to_owned()
            }
            ("founding", _) => {
                is_ours = "true";
                first += &format!("crate::lifecycle::before_founding(r#{});", parameters[0].name);
                offloaded.to_owned()
            }
            ("windowing", _) => {
                is_ours = "method::is_on_worker_or_watched() || windows::may_be_refused()";
                let comm = self.handle("MPI_Comm").expect("a window is made on a communicator");
                first += &format!("let _watch = windows::Watch::on({comm});");
                offloaded.to_owned()
            }
            ("relaying", _) => {
                let relay = |each: &Parameter| format!("let r#{0} = attributes::relayed(r#{0});", each.name);
                (is_ours, relays) = ("true", parameters.iter().filter(|each| is_function(each)).map(relay).collect());
                "method::at_once(stock)".to_owned()
            }
            ("locking", _) => "method::at_once(stock)".to_owned(),
            ("forgetting", _) => {
                let comm = format!("r#{}.cast::<ffi::MPI_Comm>().as_ref().copied()", parameters[0].name);
                is_ours = "true";
                first += &format!("if let Some(comm) = {comm} {{ watch::forget(comm); }}");
                format!("{{ messages::forget({comm}); {offloaded} }}")
            }
            ("twin" | "collective" | "neighbours" | "suspect" | "offloaded", _) => {
                is_ours = "method::is_on_worker_or_watched()";
                offloaded.to_owned()
            }
            ("own", _) => format!("{}(call, stock, {all})", base.to_lowercase()),
            ("spun", _) => {
                is_ours = "method::is_on_worker()";
                let found = self.named(&["flag", "outcount"]).expect("a test has a flag or a count");
                format!("method::spun(call, stock, {found}.cast())")
            }
            ("started", _) => {
                match self.named(&["source"]).zip(self.named(&["tag", "recvtag"])).zip(self.handle("MPI_Comm")) {
                    Some(((source, tag), comm)) if !base.ends_with("_init") => {
                        format!("{{ messages::make_way({source}, {tag}, {comm}); method::at_once(stock) }}")
                    }
                    _ => "method::at_once(stock)".to_owned(),
                }
            }
            _ => panic!("calls.txt has an unknown method, [{method}], or a call with no twin under it"),
        };
        if let ("started" | "offloaded", Some(request)) = (method, self.last_if("MPI_Request")) {
            body = format!("requests::note({body}, {request}.cast(), call)");
        }
        body = format!("{first} method::route(stock, reason, move |call| {body})");
        if let Some((origin, made)) = self.origin().filter(|_| method != "forgetting") {
            let is_finished = method != "started";
            (is_ours, body) =
                ("true", format!("naming::making({origin}, {made}.cast(), {is_finished}, || {{ {body} }})"));
        }
        let signature = parameters.iter().map(|each| format!("r#{}: {}, ", each.name, rust_type(each)));
        format!(
            "entry!(MPI_{name} PMPI_{name}({signature}) if {is_ours} => {{
    {relays}
    let stock = move || stock!(PMPI_{name}({all}));
    let reason = move || {reason};
    {notes}
    {body}
}});
",
            notes = self.notes(),
            signature = String::from_iter(signature),
        )
    }

    /// Every file call that has a method takes MPICH's lock, but for these two.
    fn preamble(&self) -> String {
        let takes_lock =
            self.base.starts_with("File_") && !["File_get_size", "File_get_position_shared"].contains(&self.base);
        if takes_lock { "let _turn = files::Turn::take(&reason());" } else { "" }.to_owned()
    }

    /// What makes a collective's twin do as the blocking call does.
    fn before_twin(&self) -> String {
        if let Some((operation, of)) = self.handle("MPI_Op").zip(self.handle("MPI_Datatype")) {
            return format!("let _kept = collectives::keep_rounding(reason, {operation}, {of});");
        }
        let side = |places: [usize; 3]| {
            let [buffer, counts, types] = places.map(|place| format!("r#{}", self.parameters[place].name));
            let type_for = match self.parameters[places[2]].is_pointer {
                true => format!("|peer| (!{types}.is_null()).then(|| *{types}.cast::<ffi::MPI_Datatype>().add(peer))"),
                false => format!("|_| Some({types})"),
            };
            format!(
                "let mut changed = collectives::without_empty_types(r#{}, {buffer}, {counts}, {type_for});
                let {counts} = changed.as_mut().map_or({counts}, |counts| counts.as_mut_ptr().cast());",
                self.parameters[8].name
            )
        };
        if ["Alltoallv", "Alltoallw"].contains(&&*self.name) {
            side([0, 1, 3]) + &side([4, 5, 7])
        } else {
            String::new()
        }
    }

    /// What the methods take to use the twin: the communicator, the status, and a closure that starts it.
    fn twin_call(&self) -> Option<String> {
        let twin = self.twin.as_ref()?;
        let status = self.last_if("MPI_Status");
        let rest = arguments(&self.parameters[..self.parameters.len() - usize::from(status.is_some())]);
        let status = status.map_or("raw::status_ignore()".to_owned(), |status| format!("{status}.cast()"));
        let comm = self.handle("MPI_Comm").map_or("None".to_owned(), |comm| format!("Some({comm})"));
        Some(format!("{comm}, {status}, move |request| stock!(PMPI_{twin}({rest} request.cast()))"))
    }

    fn unless_status_is_refused(&self, body: String) -> String {
        match self.last_if("MPI_Status") {
            Some(status) => {
                format!("if method::is_refused({status}.cast()) {{ method::at_once(stock) }} else {{ {body} }}")
            }
            None => body,
        }
    }

    /// What the throttle needs to know of a send.
    fn outgoing(&self) -> String {
        let [count, datatype, peer, comm] = [1, 2, 3, 5].map(|place| format!("r#{}", self.parameters[place].name));
        let is_synchronous = self.base == "Ssend";
        format!("method::outgoing({count}, {datatype}, {peer}, {comm}, {is_synchronous})")
    }

    /// Whether every rank of its communicator makes it.
    fn is_collective(&self) -> bool {
        let is_local = self.base == "Comm_create_group" || self.base.ends_with("_buffer");
        self.handle("MPI_Comm").is_some() && self.envelope().is_none() && !is_local
    }

    fn is_send(&self) -> bool {
        self.envelope().is_some() && self.base.to_lowercase().contains("send")
    }

    /// The peer and the tag. Those of an exchange are its send's.
    fn envelope(&self) -> Option<(String, String)> {
        self.named(&["dest", "source"]).zip(self.named(&["tag", "sendtag"]))
    }

    /// What tells diagnosis of the call.
    fn notes(&self) -> &str {
        if self.is_collective() {
            "let _occupancy = watch::Occupancy::begin(&reason()); watch::note_collective(&reason());"
        } else if self.is_send() && !self.base.ends_with("_init") {
            "watch::note_send(reason().details);"
        } else {
            ""
        }
    }

    /// For a call that makes a communicator, how it does, and where it puts the handle.
    fn origin(&self) -> Option<(String, String)> {
        let (made, name) = (self.find(|each| each.base == "MPI_Comm" && each.is_pointer)?, &self.name);
        // The two groups of a new intercommunicator have different parents.
        let origin = match self.handle("MPI_Comm").filter(|_| self.is_collective() && self.base != "Intercomm_create") {
            Some(parent) => format!("watch::Origin::child_of({parent}, \"MPI_{name}\")"),
            None => {
                match (self.named(&["tag"]).filter(|_| self.base == "Comm_create_group"), self.named(&["stringtag"])) {
                    (Some(tag), _) => format!("watch::Origin::tagged(\"MPI_{name}\", {tag})"),
                    (_, Some(text)) => format!("watch::Origin::tagged(\"MPI_{name}\", naming::text({text}.cast()))"),
                    // Only the leaders' tag means anything to `MPI_Intercomm_create`.
                    _ => format!("watch::Origin::of_group(\"MPI_{name}\")"),
                }
            }
        };
        Some((origin, made))
    }

    fn reason(&self) -> String {
        let (call, some) = (format!("\"MPI_{}\"", self.name), |name: String| format!("Some({name})"));
        let optional = |names| self.named(names).map_or("None".to_owned(), some);
        match (self.envelope(), self.handle("MPI_Comm"), self.handle("MPI_Win"), self.handle("MPI_File")) {
            (Some((peer, tag)), Some(comm), ..) if self.is_send() => {
                format!("reason!({call}, to {peer}, {tag}, {comm})")
            }
            (Some((peer, tag)), Some(comm), ..) => format!("reason!({call}, {peer}, {tag}, {comm})"),
            (_, Some(comm), ..) if self.is_collective() => {
                format!("reason!({call}, all of {comm}, {})", optional(&["root"]))
            }
            (_, Some(comm), ..) => format!("reason!({call}, {comm})"),
            (.., Some(window), _) => {
                format!("on_object!({call}, \"window\", {window}.0, {})", optional(&["rank", "target_rank"]))
            }
            (.., Some(file)) => format!("on_object!({call}, \"file\", {file}, None)"),
            _ => format!("reason!({call})"),
        }
    }

    fn named(&self, names: &[&str]) -> Option<String> {
        self.find(|each| names.contains(&&*each.name))
    }

    fn handle(&self, base: &str) -> Option<String> {
        self.find(|each| each.base == base && !each.is_pointer)
    }

    fn find(&self, wanted: impl Fn(&Parameter) -> bool) -> Option<String> {
        self.parameters.iter().find(|each| wanted(each)).map(|each| format!("r#{}", each.name))
    }

    fn last_if(&self, base: &str) -> Option<String> {
        self.parameters.last().filter(|last| last.base == base).map(|last| format!("r#{}", last.name))
    }
}

fn arguments(parameters: &[Parameter]) -> String {
    let argument = |each: &Parameter| match each.is_pointer && !is_function(each) {
        true => format!("r#{}.cast(), ", each.name),
        false => format!("r#{}, ", each.name),
    };
    parameters.iter().map(argument).collect()
}

fn is_function(parameter: &Parameter) -> bool {
    parameter.base.ends_with("_function")
}

fn rust_type(parameter: &Parameter) -> String {
    match &*parameter.base {
        _ if parameter.is_pointer && !is_function(parameter) => "*mut c_void".to_owned(),
        "int" => "c_int".to_owned(),
        base => format!("ffi::{base}"),
    }
}
