// Every change that the page can ask for, with the dialog that shows its plan first.
import { begin, post } from '../lib/api.js';
import { capital } from '../lib/format.js';
import { go } from '../lib/router.js';
import { isUnderWay } from '../lib/states.js';
import { pathOf, routeOf, store } from '../lib/store.js';
import { html, signal, useEffect, useLayoutEffect, useState } from '../lib/view.js';
import { Dialog, Failure, Loading, Note } from './common.js';
import { icon } from './icon.js';
import { Plan, privileges } from './plan.js';

const proposed = signal();
const refused = signal();

/**
 * Opens the dialog. A proposal has a title, a verb, the paths that plan and begin it, and a request. Its `controls`
 * may change the request, which is then planned again.
 */
export const propose = (proposal) => proposed.fire({ ...proposal, opened: performance.now() });

export function showOperation({ stack, operation }) {
  const known = store.stacks.get(stack)?.stack;
  go(known ? pathOf(known, 'operations', operation) : `/stacks/${stack}/operations/${operation}`);
}

export const attempt = (promise) => promise.catch((error) => refused.fire(error));

const check = (name, checked, change, label) => html`<label class="inline"><input type="checkbox" name=${name} checked=${checked} onChange=${(event) => change(event.target.checked)} />${label}</label>`;

const about = (stack) => ({ stack, planPath: `${routeOf(stack.id)}/plan`, path: `${routeOf(stack.id)}/operations` });

/** Starts, stops or restarts. It asks first only where instances are replaced, or more is at stake than one service. */
export function act(id, kind, service, instance) {
  const { stack, services, operations } = store.stacks.get(id);
  const runsAJob = kind === 'start' && [...services.values()].some((one) => one.job && (!service || one.name === service));
  const request = { kind, services: service && [service], index: instance?.index };
  if (!isUnderWay(operations[0]) && !runsAJob && (kind === 'start' || (service && stack.target === 'local'))) return attempt(begin(about(stack).path, request));
  return propose({ ...about(stack), title: `${capital(kind)} ${instance?.name ?? service ?? stack.name}`, verb: capital(kind), request, stays: true });
}

export function scale(id, service) {
  const controls = (request, change) => {
    const typed = ({ target }) => change({ ...request, replicas: { [service.name]: target.validity.valid ? target.valueAsNumber : null } }, !target.validity.valid);
    return html`<label class="inline">Replicas <input type="number" min="0" required defaultValue=${service.replicas} onInput=${typed} />
      ${request.replicas[service.name] === null && html`<span class="bad" role="alert">Give a whole number from 0 up.</span>`}</label>`;
  };
  const request = { kind: 'scale', replicas: { [service.name]: service.replicas } };
  propose({ ...about(store.stacks.get(id).stack), title: `Scale ${service.name}`, verb: 'Scale', request, controls, stays: true });
}

export function rollBack(stack, revision) {
  propose({ ...about(stack), title: `Roll ${stack.name} back`, verb: 'Roll back', request: { kind: 'rollback', revision }, note: 'A rollback restores definitions and images, not data or source files.' });
}

export function remove(stack) {
  const controls = (request, change) => html`
    ${stack.down ? html`<p>That cannot be undone.</p>` : check('volumes', request.volumes, (volumes) => change({ kind: 'down', volumes }), 'Delete its data too. That cannot be undone.')}
    ${request.volumes && check('remove_orphans', request.remove_orphans, (orphans) => change({ ...request, remove_orphans: orphans }), 'Include the data of services that it no longer has.')}`;
  const verb = stack.down ? 'Delete' : stack.app ? 'Uninstall' : 'Take down';
  propose({ ...about(stack), title: `${verb} ${stack.down ? 'the data of ' : ''}${stack.name}`, verb, request: { kind: 'down', volumes: Boolean(stack.down) }, controls, dangerous: true });
}

export const importProject = (name) => attempt(begin(`${routeOf(encodeURIComponent(name))}/operations`, { kind: 'import' }).then(showOperation));

function Proposal({ proposal, close }) {
  const [{ request, rejected }, setRequest] = useState({ request: proposal.request });
  // A plan counts only for the request that it was made for.
  const [shown, setShown] = useState({ request, plan: proposal.plan });
  const [{ sending, problem }, setSending] = useState({});
  const [agreed, setAgreed] = useState(false);
  const current = shown.request === request && !rejected && shown.plan;

  useEffect(() => {
    if (current || rejected) return undefined;
    let wanted = true;
    post(proposal.planPath, request).then(
      (plan) => wanted && setShown({ request, plan }),
      (error) => wanted && setShown({ request, error }),
    );
    return () => {
      wanted = false;
    };
  }, [request]);

  // What was agreed to was one plan.
  const change = (changed, invalid) => {
    setAgreed(false);
    setRequest({ request: changed, rejected: invalid });
  };
  const consent = shown.plan?.consent ?? [];
  const allowed = current && !sending && (agreed || !(consent.length || shown.plan.needs_yes));
  const submit = async (event) => {
    event.preventDefault();
    if (!allowed) return;
    setSending({ sending: true });
    try {
      const accepted = await begin(proposal.path, { ...request, plan: shown.plan.digest, yes: agreed });
      close();
      if (!proposal.stays) showOperation(accepted);
    } catch (error) {
      setSending({ problem: error });
      if (error.type === 'tutti:plan-changed') change({ ...request });
    }
  };
  const running = store.stacks.get(proposal.stack?.id)?.operations.find(isUnderWay);
  return html`<${Dialog} title=${shown.plan?.rollback_to ? `${proposal.title} to revision ${shown.plan.rollback_to}` : proposal.title} onClose=${close}>
    <form onSubmit=${submit}>
      <div class="body" aria-busy=${!current && !shown.error}>
        ${proposal.controls?.(request, change)}
        ${proposal.preface}
        ${shown.error ? html`<${Failure} error=${shown.error} />` : shown.plan ? html`<${Plan} plan=${shown.plan} />` : html`<${Loading} />`}
        ${proposal.note && html`<p class="quiet">${proposal.note}</p>`}
        ${running && html`<${Note}>This takes the place of the <code>${running.kind}</code> that is running.<//>`}
        ${consent.length > 0 &&
        html`<fieldset class="consent">
          <legend>It needs your consent</legend>
          ${consent.map((one) => [consent.length > 1 && html`<p><strong>${one.app}</strong></p>`, privileges(one.privileges)])}
          ${check('consent', agreed, setAgreed, 'Allow this')}
        </fieldset>`}
        ${shown.plan?.needs_yes && !consent.length && check('yes', agreed, setAgreed, 'Go ahead all the same, as --yes would.')}
        ${problem && html`<${Failure} error=${problem} />`}
      </div>
      <footer>
        <button type="button" onClick=${close}>Cancel</button>
        <button type="submit" class=${proposal.dangerous ? 'danger' : 'primary'} disabled=${!allowed}>${proposal.verb}</button>
      </footer>
    </form>
  <//>`;
}

/** Stands once in the page, for the dialog and for what was refused without one. */
export function Actions() {
  const [proposal, setProposal] = useState(null);
  const [error, setError] = useState(null);
  useLayoutEffect(() => proposed.on(setProposal), []);
  useLayoutEffect(() => refused.on(setError), []);
  return html`
    ${proposal && html`<${Proposal} key=${proposal.opened} proposal=${proposal} close=${() => setProposal(null)} />`}
    ${error &&
    html`<div class="toast">
      <${Failure} error=${error} />
      <button type="button" class="bare" aria-label="Dismiss" onClick=${() => setError(null)}>${icon('close')}</button>
    </div>`}
  `;
}
